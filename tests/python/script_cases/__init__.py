from script_cases import by_hand, collectives, ddp, launchers, model_parallel, sharded

CASES = [case for module in (ddp, by_hand, model_parallel, sharded, launchers, collectives) for case in module.CASES]
