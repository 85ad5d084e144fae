// Gradio runs this when the component loads, with `element` in scope.
import(`${window.gradio_config.root}/cdad-page/main.js`).then((main) => main.mount(element.querySelector("#cdad")));
