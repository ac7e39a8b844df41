"""Signing in to Bedrock and Vertex AI with the credentials that the cloud's own library finds."""

import asyncio
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalrun.core import secrets, threads
from evalrun.core.errors import TargetError

_CREDENTIALS_TIMEOUT = 60.0
_NO_TOKEN = "AWS_BEARER_TOKEN_BEDROCK is not set"
_NO_GOOGLE_TOKEN = "CLOUDSDK_AUTH_ACCESS_TOKEN is not set"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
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


def signing_problem(provider: str) -> str:
    """Why no call could be signed, or "". It reads only the environment and the cloud's files."""
    return _aws_problem() if provider == "bedrock" else _google_problem()


def _google_problem() -> str:
    try:
        from google.auth._cloud_sdk import get_application_default_credentials_path as usual_file
    except ImportError:
        return (
            f"{_NO_GOOGLE_TOKEN}, and signing in with Google credentials needs the 'google' extra "
            "(from your evalrun checkout: pip install '.[google]')"
        )
    if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return "" if Path(named).is_file() else "GOOGLE_APPLICATION_CREDENTIALS names no file"
    # As on EC2, only a call could tell whether there is a metadata service.
    if Path(usual_file()).is_file() or os.environ.get("GCE_METADATA_HOST"):
        return ""
    return (
        f"{_NO_GOOGLE_TOKEN}, and there are no Google credentials: set "
        "GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login` "
        "(to use a Google Cloud machine's account, set GCE_METADATA_HOST=metadata.google.internal)"
    )


def _aws_problem() -> str:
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
    cloud: str

    def __init__(self) -> None:
        self._credentials: Any = None
        self._finding = asyncio.Lock()

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        raise NotImplementedError

    def _find(self) -> Any:
        raise NotImplementedError

    async def _current(self) -> Any:
        # Finding or refreshing credentials can run a command or call a service, so not on the loop.
        async with self._finding:
            try:
                found, raised = await threads.run(self._find, _CREDENTIALS_TIMEOUT)
            except TimeoutError:
                raise TargetError(
                    f"finding {self.cloud} credentials timed out", fatal=True
                ) from None
        if raised:
            raise TargetError(f"cannot get {self.cloud} credentials: {raised}", fatal=True)
        return found


class AwsSigner(Signer):
    cloud = "AWS"

    def __init__(self, region: str, root: str) -> None:
        super().__init__()
        self._region = region
        self._service = "bedrock-mantle" if "bedrock-mantle." in root else "bedrock"

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        if (frozen := await self._current()) is None:
            raise TargetError(f"no AWS credentials were found, and {_NO_TOKEN}", fatal=True)
        request = AWSRequest(method="POST", url=url, data=content)
        SigV4Auth(frozen, self._service, self._region).add_auth(request)
        return dict(request.headers)

    def _find(self) -> Any:
        from botocore.session import Session

        self._credentials = self._credentials or Session().get_credentials()
        return self._credentials and self._credentials.get_frozen_credentials()


class GoogleSigner(Signer):
    cloud = "Google"

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        headers: dict[str, str] = {}
        (await self._current()).apply(headers)
        return headers

    def _find(self) -> Any:
        from google.auth import default
        from google.auth.transport.requests import Request

        self._credentials = self._credentials or default(scopes=[_GOOGLE_SCOPE])[0]
        if not self._credentials.valid:
            self._credentials.refresh(Request())
            secrets.remember([self._credentials.token])
        return self._credentials
