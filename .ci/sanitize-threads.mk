# A build that reports data races.
CFLAGS = -O1 -g1 -fsanitize=thread
LDFLAGS += -fsanitize=thread
