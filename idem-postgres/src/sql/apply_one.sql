-- The same for a lone command, which arrays cost too much. A Claim has a `request`, an Append has an
-- `entry_number`, and a Complete has neither.
-- For a Complete, `retention` is how long to keep the record at least.
CREATE OR REPLACE PROCEDURE {apply_one}(
    INOUT now_at bigint, INOUT written boolean, INOUT state bytea, INOUT sealed bytea,
    latest bigint, record_id bytea, token bytea, request bytea, lease bigint, retention bigint,
    new_label bytea, entry_number bigint
) LANGUAGE plpgsql AS {quote}
DECLARE
    settings text;
    expiry bigint;
BEGIN
    {begin}
    now_at := {now};
    expiry := least(greatest(latest, now_at), {never} - retention) + retention;

    IF entry_number IS NOT NULL THEN
        PERFORM FROM {records} o WHERE o.id = record_id AND o.owner = token AND {running}
        FOR KEY SHARE SKIP LOCKED;
        written := FOUND;
        IF written THEN
            INSERT INTO {journal} (id, number, entry) VALUES (record_id, entry_number, sealed)
            ON CONFLICT DO NOTHING;
        END IF;
    ELSIF request IS NULL THEN
        UPDATE {records} r
        SET response = sealed, lease_until = NULL, taken_over = false,
            expires_at = greatest(r.expires_at, expiry)
        WHERE r.ctid = (SELECT o.ctid FROM {records} o
                        WHERE o.id = record_id AND o.owner = token AND {running}
                        FOR UPDATE SKIP LOCKED);
        written := FOUND;
    ELSE
        INSERT INTO {records} (expires_at, lease_until, taken_over, id, fingerprint, owner, label)
        SELECT expiry, now_at + least(lease, {never} - now_at), false, record_id, request, token, new_label
        WHERE NOT EXISTS (SELECT FROM {records} seen WHERE seen.id = record_id)
        ON CONFLICT (id) DO NOTHING;
        written := FOUND;
    END IF;

    IF written THEN
        sealed := NULL;
    ELSE
        SELECT {state}, r.response INTO state, sealed FROM {records} r WHERE r.id = record_id;
    END IF;
    {end}
END {quote};
