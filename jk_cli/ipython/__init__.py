"""`%jk_share`. It runs in the user's own environment, which may have nothing of ours."""
