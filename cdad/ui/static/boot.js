// Gradio runs this when the component loads, with `element` and `server` in scope.
import(`${window.gradio_config.root}/cdad-page/main.js`).then((main) =>
  main.mount(element.querySelector("#cdad"), server),
);
