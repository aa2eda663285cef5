//! Generates the gRPC example's server and client from a description in Rust, which needs no `protoc`.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let method = |name: &str, route: &str| {
        Method::builder()
            .name(name)
            .route_name(route)
            .input_type("super::NewRefund")
            .output_type("super::Receipt")
            .codec_path("tonic_prost::ProstCodec")
            .build()
    };
    let service = Service::builder()
        .package("shop")
        .name("Refunds")
        .method(method("refund_payment", "RefundPayment"))
        .method(method("refund_order", "RefundOrder"))
        .build();
    Builder::new().compile(&[service]);
    println!("cargo::rerun-if-changed=build.rs");
}
