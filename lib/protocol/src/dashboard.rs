//! The HTTP headers of the dashboard's pages, which the operator and `gleaner dashboard` both serve.

/// The headers of every page.
pub const HEADERS: [(&str, &str); 4] = [
    ("content-type", "text/html; charset=utf-8"),
    ("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// The headers of an error page. They make the browser reload, so that an unattended display recovers by itself.
pub const TRY_AGAIN: [(&str, &str); 1] = [("refresh", "5")];
