"""The stages in order: from images to a new project, a further batch or a further training."""
