"""What Spack recipes import, as hoist provides it."""
