"""From pictures to views: the backbones, the trunk pass and its cache."""
