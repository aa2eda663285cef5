//! Gives a layer the settings that were read from a file.

use idem_engine::settings::table::apply;

use super::IdempotencyLayer;
use crate::config::file::LayerSettings;

impl IdempotencyLayer {
    /// Applies the settings that are `given`, and leaves the others as they are. Call it with the
    /// defaults, and again with a route's own. A list replaces the layer's, and `false` turns a setting off.
    pub fn settings(self, given: &LayerSettings) -> Self {
        // First, so that the other settings overrule what these choose.
        let mut layer = apply(self, given.webhook_header.as_deref(), Self::webhook_header);
        layer = apply(layer, given.webhook_field.as_deref(), Self::webhook_field);

        layer = apply(layer, given.key_header.as_deref(), Self::key_header);
        layer = apply(layer, given.key_in_body, |layer, on| match on {
            true if layer.0.key_field.is_some() => layer,
            true => layer.key_in_body(),
            false => layer.with(|it| (it.key_field, it.reads_key_header) = (None, true)),
        });
        layer = apply(layer, given.key_field.as_deref(), Self::key_field);
        layer = apply(layer, given.require_key, |layer, on| layer.with(|it| it.key_required = on));
        layer = apply(layer, given.route_name.as_deref(), Self::route_name);
        layer = apply(layer, given.retention, Self::retention);
        layer = apply(layer, given.wait, Self::wait);
        layer = apply(layer, given.at_most_once, |layer, on| {
            layer.with(|it| it.policy.at_most_once = on)
        });
        layer = apply(layer, given.only_fields.as_ref(), |layer, pointers| {
            layer.with(|it| it.selection.clear_only()).only_fields(pointers)
        });
        layer = apply(layer, given.ignore_fields.as_ref(), |layer, pointers| {
            layer.with(|it| it.selection.clear_ignored()).ignore_fields(pointers)
        });
        layer = apply(layer, given.compare_headers.as_ref(), |layer, names| {
            let layer = layer.with(|it| it.compared_headers.clear());
            names.iter().map(String::as_str).fold(layer, Self::compare_header)
        });
        layer =
            apply(layer, given.keep.clone(), |layer, rule| layer.with(|it| it.keep = Some(rule)));
        layer = apply(layer, given.never_replay_headers.as_ref(), |layer, names| {
            let layer = layer.with(|it| it.unreplayed_headers.clear());
            names.iter().map(String::as_str).fold(layer, Self::never_replay_header)
        });
        layer = apply(layer, given.dialect.clone(), Self::dialect);
        layer = apply(layer, given.request_limit, Self::request_limit);
        layer = apply(layer, given.request_timeout, Self::request_timeout);
        apply(layer, given.response_limit, Self::response_limit)
    }
}
