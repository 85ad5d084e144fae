"""The one Gradio component, in which static/main.js draws the page."""

from pathlib import Path

import gradio as gr

STATIC = Path(__file__).with_name("static")


def build_page() -> gr.Blocks:
    with gr.Blocks(title="cdad", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(
            html_template='<div id="cdad"></div>',
            js_on_load=(STATIC / "boot.js").read_text(encoding="utf-8"),
            apply_default_css=False,
        )
    return page
