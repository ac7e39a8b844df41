# Add to .gitlab-ci.yml. Set two CI/CD variables: OPENAI_API_KEY (masked), and EVALRUN_SOURCE, the
# git URL of evalrun at a fixed tag or commit: git+https://HOST/OWNER/evalrun@TAG
# Suites with run_tests need a runner that allows bubblewrap: see "The sandbox" in docs/ci.md.
evals:
  image: python:3.12
  interruptible: true
  timeout: 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0" # --against needs the history.
  script:
    - pip install "${EVALRUN_SOURCE:?set this CI/CD variable}"
    # Install your app's own libraries here.
    # A merge request is compared with its base, on the suites that it touches. On the default
    # branch, every suite is compared with the commit before.
    - >-
      evalrun check --against "${CI_MERGE_REQUEST_DIFF_BASE_SHA:-HEAD~1}"
      ${CI_MERGE_REQUEST_DIFF_BASE_SHA:+--changed "$CI_MERGE_REQUEST_DIFF_BASE_SHA"}
      --budget 5 --junit evalrun.xml --html evalrun.html
  artifacts:
    when: always
    expose_as: evalrun report
    paths: [evalrun.html]
    reports:
      junit: evalrun.xml
