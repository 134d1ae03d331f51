# A build that stops at the first bad access or undefined operation.
CFLAGS = -O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow \
  -fno-sanitize-recover=all
LDFLAGS += -fsanitize=address,undefined
