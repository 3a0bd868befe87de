"""What follows a clip: boxes, keypoints, masks, maps, flow and per-frame rows."""
