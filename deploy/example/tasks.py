from cronhop_executor import Executor, Run

executor = Executor("example")


@executor.handler
def greet(run: Run) -> str:
    return f"hello, {run.params}"
