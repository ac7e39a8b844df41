document: A shared text
