"""Wire protocols: each turns a Request into a body, and a reply into an Answer."""
