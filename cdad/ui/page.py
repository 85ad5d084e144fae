"""The page's layout. The drop zones, the map and the gallery are drawn by static/main.js."""

from pathlib import Path
from typing import Any

import gradio as gr

from cdad.ui.dispatch import dispatch
from cdad.ui.site import Site

STATIC = Path(__file__).with_name("static")
_PRESETS = [("Default", "default"), ("Quick look", "quick"), ("As in the paper", "paper")]
_BACKBONES = [
    ("The preset's own", ""),
    ("SigLIP-B: best across styles, suggests names", "siglip-base"),
    ("DINOv2-B: best for tiny images", "dinov2-base"),
    ("DINOv2-S: fastest", "dinov2-small"),
    ("DINO ViT-B/16: the paper's", "dino-base"),
]


def build_page(site: Site) -> gr.Blocks:
    def call(message: Any) -> dict[str, Any]:
        return dispatch(site, message)

    with gr.Blocks(title="cdad", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(
            html_template='<div id="cdad-top"></div>',
            js_on_load=(STATIC / "boot.js").read_text(encoding="utf-8"),
            server_functions=[call],
            apply_default_css=False,
        )
        with gr.Column(elem_id="cdad-settings"):
            settings = _settings(site.public)
            with gr.Row():
                start = gr.Button("Sort my images", variant="primary", elem_id="cdad-start")
        start.click(None, settings, js="(...values) => { window.cdad.start(values); }")
        changes = [setting.change for setting in settings]
        gr.on(changes, None, settings, js="(...values) => { window.cdad?.configure(values); }")
    return page


def _settings(public: bool) -> list[Any]:
    with gr.Row():
        preset = gr.Radio(
            _PRESETS,
            value="default",
            label="Preset",
            info="A quick look is faster and less accurate.",
        )
        backbone = gr.Dropdown(
            _BACKBONES,
            value="",
            label="Backbone",
            info="The pretrained model."
            + ("" if public else " A timm name or a folder also works."),
            allow_custom_value=not public,
        )
        clusters = gr.Textbox(
            label="Number of categories (optional)",
            info="All that the unsorted images hold, known and new.",
            placeholder="Find it for me",
        )
    with gr.Accordion("More settings", open=False), gr.Row():
        words = gr.Textbox(
            label="Candidate names for new categories",
            info="One a line, or with commas. Empty uses everyday nouns.",
            lines=3,
        )
        extra = gr.Textbox(
            label="Other settings",
            info="One KEY=VALUE a line, as for --set.",
            placeholder="train.steps=300",
            lines=3,
            visible=not public,
        )
        seed = gr.Number(0, label="Seed", info="The same seed gives the same result.", precision=0)
    return [preset, backbone, clusters, seed, words, extra]
