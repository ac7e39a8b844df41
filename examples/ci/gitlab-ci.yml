# Add to .gitlab-ci.yml. Set two CI/CD variables: OPENAI_API_KEY (masked), and EVALRUN_SOURCE, the
# git URL of evalrun at a fixed tag or commit: git+https://HOST/OWNER/evalrun@TAG
evals:
  image: python:3.12
  interruptible: true
  timeout: 30m
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0" # --changed compares with the merge request's base.
  script:
    - pip install "${EVALRUN_SOURCE:?set this CI/CD variable}"
    # A merge request runs the suites that it touches; the default branch runs them all.
    - >-
      evalrun check ${CI_MERGE_REQUEST_DIFF_BASE_SHA:+--changed "$CI_MERGE_REQUEST_DIFF_BASE_SHA"}
      --budget 5 --junit evalrun.xml --html evalrun.html
  artifacts:
    when: always
    expose_as: evalrun report
    paths: [evalrun.html]
    reports:
      junit: evalrun.xml
