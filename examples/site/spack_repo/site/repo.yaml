repo:
  namespace: site
  api: v2.2
