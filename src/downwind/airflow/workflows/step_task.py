"""One try of a step on a worker: expand, run or defer, and save the result for the service."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

from airflow.providers.standard.triggers.temporal import DateTimeTrigger
from airflow.sdk import BaseOperator, Context

from downwind.airflow.compat import VERSION, AirflowException, AirflowFailException, AirflowTaskTimeout
from downwind.airflow.workflows.step_context import find_connection, step_context
from downwind.airflow.workflows.triggers import PollStep
from downwind.errors import DownwindError, UsageError
from downwind.redaction import redact, remember
from downwind.workflows.context import StepContext
from downwind.workflows.execution import CONF_FORMAT, RESULT_KEY, checked_outputs, expanded_options, step_type
from downwind.workflows.expressions import ExpressionValues
from downwind.workflows.faults import one_line
from downwind.workflows.masking import secret_texts
from downwind.workflows.plugins import Outputs, Pending, Sleep, StepError, StepType

if TYPE_CHECKING or VERSION >= (3, 1):
    from airflow.sdk.log import mask_secret
else:
    from airflow.sdk.execution_time.secrets_masker import mask_secret

_LONGEST_ERROR = 2000
_BEGUN_KEY = "downwind_begun"


class _NoTryLeftError(Exception):
    def __init__(self, cause: str, last_begun: int):
        fix = "check what it did and retry the run, or give it `retries` if it is safe to repeat"
        super().__init__(f"{cause}, and has no retry left; fix: {fix}")
        self.last_begun = last_begun


class StepTask:
    def __init__(self, operator: BaseOperator, kind: str, version: int, context: Context):
        self._operator = operator
        self._kind, self._version = kind, version
        self._is_working = self._is_stopped = False
        self._ti = context["ti"]
        self._store = context.get("task_state_store")
        self._conf = context["dag_run"].conf or {}
        self._limit = operator.execution_timeout.total_seconds() if operator.execution_timeout else None
        self.deadline = time.time() + self._limit if self._limit else None

    @contextmanager
    def reporting(self) -> Iterator[Self]:
        self._is_working = True
        try:
            yield self
        except AirflowTaskTimeout:
            self._save_result(error=str(self.timed_out()))
            raise
        except _NoTryLeftError as error:
            self._save_result(error=str(error), last_begun=error.last_begun)
            raise AirflowFailException(str(error)) from None
        except DownwindError as error:
            self._save_result(error=one_line(error), **self._outputs_of_failure(error))
            # Bad options would only fail again.
            is_final = isinstance(error, UsageError) or (isinstance(error, StepError) and not error.retry)
            raise (AirflowFailException if is_final else AirflowException)(redact(str(error))) from None
        except (Exception, SystemExit) as error:
            self._save_result(error=f"{type(error).__name__}: {error}")
            raise AirflowException(f"step type `{self._kind}` failed") from error
        finally:
            self._is_working = False

    def stop(self) -> None:
        """Called from a signal handler. The exception unwinds the step, which lets it stop whatever it started."""
        if self._is_working:
            self._is_stopped = True
            raise AirflowException("the step was stopped")

    def begin(self) -> None:
        """Comes before a try's work, and refuses a try that the step's `retries` do not allow.

        A scheduler runs again the tasks that a stopped one left queued or running, whatever their retries: see
        `adopt_or_reset_orphaned_tasks` in Airflow. Unlike XComs, a task's store outlives a try.
        """
        if self._store is None:
            if self._ti.try_number > self._ti.max_tries + 1:
                cause = "it lost its worker, perhaps before it began (Airflow can tell only from 3.3)"
                raise _NoTryLeftError(cause, self._ti.try_number - 1)
            return
        from airflow.sdk import NEVER_EXPIRE  # type: ignore[attr-defined]

        begun: Any = self._store.get(_BEGUN_KEY, []) if self._ti.try_number > 1 else []
        if len(begun) > self._ti.max_tries:
            raise _NoTryLeftError("it lost its worker after it had begun", begun[-1])
        self._store.set(_BEGUN_KEY, [*begun, self._ti.try_number], retention=NEVER_EXPIRE)

    def start(self) -> None:
        self.begin()
        outcome = self.type.run(self.options(), self.context)
        if isinstance(outcome, Sleep) and outcome.seconds > 0:
            end = time.time() + outcome.seconds
            moment = datetime.fromtimestamp(min(end, self.deadline or end), UTC)
            late = bool(self.deadline and end > self.deadline)
            self._operator.defer(trigger=DateTimeTrigger(moment), method_name="resume", kwargs={"late": late})
        elif isinstance(outcome, Pending):
            state = json.dumps(dict(outcome.state))
            facts = json.dumps(self._facts)
            trigger = PollStep(self._kind, self._version, state, facts, outcome.poll_seconds, self.deadline)
            self._operator.defer(trigger=trigger, method_name="resume", kwargs={"state": state})
        elif not isinstance(outcome, Sleep):
            self.succeed(outcome)

    def resume(self, event: Any, *, late: bool = False, state: str | None = None) -> None:
        if late:
            raise self.timed_out()
        if state is None:
            return
        if event["outcome"] != "ended":
            self.type.cancel(json.loads(state), self.context)
            raise self.timed_out() if event["outcome"] == "late" else StepError(event["error"])
        self.succeed(self.type.finish(json.loads(state), self.context))

    def options(self) -> Any:
        return expanded_options(self.type.options, self._step["with"], self._expressions)

    def succeed(self, outputs: Outputs) -> None:
        if outputs := checked_outputs(self.type, outputs):
            self._save_result(outputs=outputs)

    def timed_out(self) -> StepError:
        return StepError(f"it took longer than its timeout of {self._limit:.0f} s")

    @cached_property
    def context(self) -> StepContext:
        return step_context(self._facts, find_connection, self._expressions)

    @cached_property
    def type(self) -> StepType[Any]:
        if "operator" in self._step:
            from downwind.workflows.operators.registration import Registration

            return Registration.model_validate(self._step["operator"]).step_type()
        return step_type(self._kind, self._version)

    @property
    def _step(self) -> dict[str, Any]:
        own: dict[str, Any] = self._values["steps"][self._ti.task_id]
        return own

    @cached_property
    def _values(self) -> dict[str, Any]:
        if "values" not in self._conf:
            raise UsageError("this run has no workflow", "start workflows through Downwind's service")
        if self._conf["format"] > CONF_FORMAT:
            raise UsageError("the service is newer than this worker", "upgrade Downwind on the cluster")
        values: dict[str, Any] = json.loads(self._conf["values"])
        _hide(values.get("secrets", ()))
        return values

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return {
            "connections": self._step["connections"],
            "run_id": self._conf["run"],
            "step_id": self._ti.task_id,
            "iteration": self._conf["iteration"],
            "try_number": self._ti.try_number,
            "key": f"{self._ti.run_id}-{self._ti.task_id}",
        }

    @cached_property
    def _expressions(self) -> ExpressionValues:
        values, iteration = self._values, self._conf["iteration"]
        return ExpressionValues(
            values["params"], values["event"], iteration, cache(self._outputs_of), values.get("resolved")
        )

    def _outputs_of(self, step: str) -> Outputs | None:
        if step not in self._values["steps"]:
            found: Outputs | None = self._values["outputs"].get(step)
        else:
            found = json.loads(self._ti.xcom_pull(task_ids=step, key=RESULT_KEY) or '{"outputs": {}}').get("outputs")
            _hide(secret_texts(found, self._values["steps"][step].get("secret", False)))
        return found

    def _outputs_of_failure(self, error: DownwindError) -> dict[str, Outputs]:
        """Outputs that cannot be kept must not take the place of the error."""
        if isinstance(error, StepError) and error.outputs:
            with suppress(UsageError):
                outputs = checked_outputs(self.type, error.outputs)
                _hide(secret_texts(outputs, self._step.get("secret", False)))
                return {"outputs": outputs}
        return {}

    def _save_result(self, **result: Any) -> None:
        # Tries share one XCom, and a try that Airflow has given up may end after the next one.
        if self._is_stopped:
            return
        if "error" in result:
            result["error"] = redact(result["error"])[:_LONGEST_ERROR].encode(errors="replace").decode()
        self._ti.xcom_push(RESULT_KEY, json.dumps(result))


def _hide(secrets: Iterable[str]) -> None:
    """From the step's error, and from its log."""
    for secret in secrets:
        remember([secret])
        mask_secret(secret)
