"""Chromium and Firefox from PATH, driven by Playwright and kept off the network."""

import os
import shutil
from contextlib import contextmanager

PROGRAMS = {
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser"),
    "firefox": shutil.which("firefox-esr") or shutil.which("firefox"),
}
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# Beside Playwright's own, which turn off updates, health reports and safe browsing.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.unified": False,
    "toolkit.telemetry.server": "",
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "extensions.systemAddon.update.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    # A process for each tab is most of what a test costs.
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.keepProcessesAlive.file": 1,
    "dom.ipc.processCount": 1,
}


def absence(name):
    """Why the browser cannot be used, if it cannot."""
    return None if PROGRAMS[name] else f"there is no {name} on PATH"


@contextmanager
def launched(name="chromium"):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if name == "chromium":
            browser = playwright.chromium.launch(executable_path=PROGRAMS[name], args=_FLAGS)
        else:
            # This channel drives a stock Firefox, over WebDriver BiDi.
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=PROGRAMS[name],
                firefox_user_prefs=_PREFERENCES,
                env={**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
            )
        try:
            yield browser
        finally:
            browser.close()
