//! The console's files, which are built from `console/`.

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;

const FILES: [(&str, &str, &str); 4] = [
    ("/", "text/html; charset=utf-8", include_str!("../../console/index.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../console/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../console/console.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../../console/icon.svg")),
];

pub fn routes() -> Router {
    let add =
        |routes: Router, (path, kind, text)| routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
    FILES.into_iter().fold(Router::new(), add)
}
