- id: evalrun-validate
  name: evalrun validate
  description: Find every mistake in the evalfile and the files it names. Calls no model.
  entry: evalrun validate
  language: python
  # A case file, prompt or function of any name can break an evalfile that has not changed.
  always_run: true
  pass_filenames: false
