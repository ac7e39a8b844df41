"""Signing Bedrock calls with the AWS credentials that botocore finds."""

import asyncio
import os
from importlib.util import find_spec
from typing import Any

from evalrun.core import threads
from evalrun.core.errors import TargetError

_CREDENTIALS_TIMEOUT = 60.0
_NO_TOKEN = "AWS_BEARER_TOKEN_BEDROCK is not set"
# Each tells botocore where credentials are.
_SOURCE_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_SOURCE_SETTINGS = (
    "aws_access_key_id",
    "role_arn",
    "sso_role_name",
    "login_session",
    "credential_process",
)


def signing_problem() -> str:
    """Why no call could be signed, or "". It reads only the environment and AWS's own files."""
    if not find_spec("botocore"):
        return (
            f"{_NO_TOKEN}, and signing with AWS credentials needs the 'aws' extra "
            "(from your evalrun checkout: pip install '.[aws]')"
        )
    if os.environ.get("AWS_ACCESS_KEY_ID") and not os.environ.get("AWS_SECRET_ACCESS_KEY"):
        return "AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not"
    if any(map(os.environ.get, _SOURCE_VARIABLES)) or _wants_instance_role():
        return ""
    from botocore.exceptions import BotoCoreError
    from botocore.session import Session

    try:
        profile = Session().get_scoped_config()
    except BotoCoreError as error:
        return f"{_NO_TOKEN}, and the AWS profile cannot be used: {error}"
    if any(map(profile.get, _SOURCE_SETTINGS)):
        return ""
    return (
        f"{_NO_TOKEN}, and neither AWS_ACCESS_KEY_ID nor the AWS profile gives credentials "
        "(to use an EC2 instance's role, set AWS_EC2_METADATA_DISABLED=false)"
    )


def _wants_instance_role() -> bool:
    """Only a call to the metadata service could tell whether there is one, so it is opted into."""
    return os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"


class Signer:
    def __init__(self, region: str, root: str) -> None:
        self._region = region
        self._service = "bedrock-mantle" if "bedrock-mantle." in root else "bedrock"
        self._credentials: Any = None
        self._finding = asyncio.Lock()

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method="POST", url=url, data=content)
        SigV4Auth(await self._current(), self._service, self._region).add_auth(request)
        return dict(request.headers)

    async def _current(self) -> Any:
        # Finding or refreshing credentials can run a command or call a service, so not on the loop.
        async with self._finding:
            try:
                frozen, raised = await threads.run(self._frozen, _CREDENTIALS_TIMEOUT)
            except TimeoutError:
                raise TargetError("finding AWS credentials timed out", fatal=True) from None
        if raised:
            raise TargetError(f"cannot get AWS credentials: {raised}", fatal=True)
        if frozen is None:
            raise TargetError(f"no AWS credentials were found, and {_NO_TOKEN}", fatal=True)
        return frozen

    def _frozen(self) -> Any:
        from botocore.session import Session

        self._credentials = self._credentials or Session().get_credentials()
        return self._credentials and self._credentials.get_frozen_credentials()
