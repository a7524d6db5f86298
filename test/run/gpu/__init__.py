"""The GPU scheduler and the Vulkan target."""
