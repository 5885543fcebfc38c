"""How the commands show a scene: in a window, as an animation, or as a mesh's preview. Only `window` needs SDL."""
