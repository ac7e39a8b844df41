- description: variables from a file
  vars: shared/vars.yaml
  assert: [{type: icontains, value: SHARED}]
