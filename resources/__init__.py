"""Text that ships in the wheel, as `jk_cli.resources`."""
