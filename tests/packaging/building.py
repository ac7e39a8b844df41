import subprocess
import sys


def build_wheel(source, folder):
    """With the installed build backend, so that no index is asked."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install_alone(wheel, target):
    install = ["install", "--no-index", "--no-deps", "--no-compile", "--target", target, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return target
