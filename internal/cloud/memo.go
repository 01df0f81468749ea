package cloud

import "sync"

// memo remembers answers from one reading to the next, and forgets those that a reading did not ask for.
type memo[K comparable, V any] struct {
	mu                sync.Mutex
	previous, current map[K]*answer[V]
}

type answer[V any] struct {
	once  sync.Once
	value V
	err   error
	known bool
}

// nextReading starts a reading. Failures are forgotten, so that they are asked again.
func (m *memo[K, V]) nextReading() { m.previous, m.current = m.current, map[K]*answer[V]{} }

// has reports whether get would answer without a fetch.
func (m *memo[K, V]) has(key K) bool { return m.slot(key).known }

// get calls fetch at most once for a key in a reading, however many ask at once.
func (m *memo[K, V]) get(key K, fetch func() (V, error)) (V, error) {
	a := m.slot(key)
	a.once.Do(func() {
		a.value, a.err = fetch()
		a.known = a.err == nil
	})
	return a.value, a.err
}

func (m *memo[K, V]) slot(key K) *answer[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current[key] == nil {
		if m.current[key] = m.previous[key]; m.current[key] == nil || !m.current[key].known {
			m.current[key] = &answer[V]{}
		}
	}
	return m.current[key]
}
