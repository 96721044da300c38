"""Pages that spmdrun writes, open in a headless Chromium that can reach no host."""

import subprocess
import tempfile
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


class Browser:
    def __init__(self, spmdrun, width=1400, height=900):
        self.spmdrun = spmdrun
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.pages = 0
        options = webdriver.ChromeOptions()
        options.binary_location = "/usr/bin/chromium"
        # Chromium's sandbox does not start as root, which CI is.
        for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "no-proxy-server"):
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
        options.add_argument(f"--user-data-dir={self.folder / 'profile'}")
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.driver.set_script_timeout(200)
        self.resize(width, height)

    def close(self):
        self.driver.quit()
        self.scratch.cleanup()

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, program, *options, status=0):
        """`program` is a path, or a program's text. Returns the page's file."""
        self.pages += 1
        page = self.folder / f"{self.pages}.html"
        if "\n" in str(program):
            text, program = program, self.folder / f"{self.pages}.yaml"
            program.write_text(text, encoding="utf-8")
        command = [self.spmdrun, *options, program, "--backend", "cpu", "--html", page]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        self.driver.get(page.as_uri())
        return page

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector, within=None):
        script = "return [...(arguments[1] ?? document).querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector, within)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def complaints(self):
        """Scripts' errors, and anything that the page tried to load."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
