- role: system
  content: Answer for a shop that sells {{ shop | capitalize }}.
- role: user
  content: "{{ question }}"
