"""The one Gradio component, in which static/main.js draws the page."""

from pathlib import Path
from typing import Any

import gradio as gr

from cdad.ui.dispatch import dispatch
from cdad.ui.site import Site

STATIC = Path(__file__).with_name("static")


def build_page(site: Site) -> gr.Blocks:
    def call(message: Any) -> dict[str, Any]:
        return dispatch(site, message)

    with gr.Blocks(title="cdad", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(
            html_template='<div id="cdad"></div>',
            js_on_load=(STATIC / "boot.js").read_text(encoding="utf-8"),
            server_functions=[call],
            apply_default_css=False,
        )
    return page
