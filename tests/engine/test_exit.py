from tests.support.evalfiles import questions


def test_a_file_that_the_users_code_leaves_open_is_flushed_at_the_exit(project):
    project.write(
        "bot.py",
        """
        class Log:
            def __init__(self):
                self.cycle, self.file = self, open("log.txt", "w")

        log = Log()

        def answer(prompt):
            log.file.write(prompt)
            return prompt
        """,
    )
    project.evalfile(questions(1, {"provider": "python", "function": "bot.py:answer"}))
    assert project.run("check").code == 0
    assert (project.folder / "log.txt").read_text() == "q0"
