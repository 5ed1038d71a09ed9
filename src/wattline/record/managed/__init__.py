"""What sampling Java and sampling JavaScript share: both engines are read from outside."""
