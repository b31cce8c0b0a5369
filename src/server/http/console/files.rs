//! Serves the files of `web/`, which are embedded in the binary unchanged.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embedded![
    "index.html",
    "icon.svg",
    "style.css",
    "main.js",
    "api.js",
    "chart.js",
    "dialog.js",
    "dom.js",
    "format.js",
    "list.js",
    "live.js",
    "widgets.js",
    "pages/access.js",
    "pages/acls.js",
    "pages/brokers.js",
    "pages/bucket.js",
    "pages/clients.js",
    "pages/group.js",
    "pages/groups.js",
    "pages/login.js",
    "pages/mirrors.js",
    "pages/overview.js",
    "pages/produce.js",
    "pages/quotas.js",
    "pages/record.js",
    "pages/records.js",
    "pages/schemas.js",
    "pages/search.js",
    "pages/settings.js",
    "pages/subject.js",
    "pages/topic.js",
    "pages/topic-changes.js",
    "pages/topics.js",
    "pages/transactions.js",
    "pages/users.js",
];

pub(super) fn get(path: &str) -> Response {
    let requested = if path == "/" { Some("index.html") } else { path.strip_prefix('/') };
    let Some(&(name, text)) = FILES.iter().find(|(name, _)| Some(*name) == requested) else {
        return (StatusCode::NOT_FOUND, "not found\n").into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], text).into_response()
}
