"""Reading images and video, and drawing poses."""
