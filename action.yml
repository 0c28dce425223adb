name: Set up Lockgate
description: Installs a release of Lockgate, checks its hash, and fills its compile cache
inputs:
  version:
    description: The release's tag, such as v0.2.0. By default it is the tag that this action was taken from
  sha256:
    description: The SHA-256 of the release's archive for this machine. By default it is the one in the release's SHA256SUMS
runs:
  using: composite
  steps:
    - shell: bash
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        VERSION: ${{ inputs.version || github.action_ref }}
        SHA256: ${{ inputs.sha256 }}
      run: '"$GITHUB_ACTION_PATH/.ci/install-release"'
