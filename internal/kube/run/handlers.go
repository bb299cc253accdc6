package run

// Handlers lists the functions that are told of one kind of change, as an informer's event handlers are.
// With it, a part can feed those that are built after it without knowing them.
// All handlers must be added before the part runs, and none may block.
type Handlers[T any] []func(T)

// Add registers a handler.
func (h *Handlers[T]) Add(handler func(T)) { *h = append(*h, handler) }

// Notify calls each handler in turn.
func (h *Handlers[T]) Notify(change T) {
	for _, handler := range *h {
		handler(change)
	}
}

// Hooks is Handlers for a change that has no details.
type Hooks []func()

// Add registers a hook.
func (h *Hooks) Add(hook func()) { *h = append(*h, hook) }

// Notify calls each hook in turn.
func (h *Hooks) Notify() {
	for _, hook := range *h {
		hook()
	}
}
