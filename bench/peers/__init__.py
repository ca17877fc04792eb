"""The engines that frazil is measured against, with the settings that each is given."""
