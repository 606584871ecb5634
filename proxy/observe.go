package proxy

type (
	observer        struct{}
	observedSession struct{}
)

// observeStart sees each statement while its text is at hand, before it is recognised.
func (s *session) observeStart(*statement) {}

// observeEnd sees it again with its outcome and reason, perhaps on the response goroutine.
func (s *session) observeEnd(*statement) {}
