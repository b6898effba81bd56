"""An exam of whole conversations. Its bots, lines and labels are all model-written and model-labelled.

`bots.yaml` defines each bot, and `SPLIT/BOT.yaml` lists its conversations. Tune on `tuning` and `team`.
Whoever tunes should not read `held_back`, and should score it only at the end.
"""
