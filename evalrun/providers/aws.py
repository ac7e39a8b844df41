"""Signing Bedrock calls with the AWS credentials that botocore finds."""

import asyncio
from typing import Any

from evalrun.core import threads
from evalrun.core.errors import TargetError

_CREDENTIALS_TIMEOUT = 60.0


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
            raise TargetError(
                "no AWS credentials were found, and AWS_BEARER_TOKEN_BEDROCK is not set", fatal=True
            )
        return frozen

    def _frozen(self) -> Any:
        from botocore.session import Session

        self._credentials = self._credentials or Session().get_credentials()
        return self._credentials and self._credentials.get_frozen_credentials()
