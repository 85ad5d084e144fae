// Gradio runs this when the component loads, with `element` and `server` in scope.
import(`${window.gradio_config.root}/cdad/main.js`).then((main) =>
  main.mount(element.querySelector("#cdad-top"), server),
);
