package history

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// A budget allows a burst of Events, and after that one in each interval. One member or service can use only a part of it.
const (
	burstForAll    = 100
	intervalForAll = 30 * time.Second
	burstForOne    = 10
	intervalForOne = 5 * time.Minute
)

// lastForNow ends the last Event that a budget allows, so that nobody takes that Event for the latest news.
const lastForNow = " Further changes may be only in the controller's log, as there have been too many."

// budget limits the number of Events.
type budget struct {
	mu  sync.Mutex
	all *rate.Limiter
	// bySubject has a limiter for each subject that has had an Event lately. One that has dropped out has had time to fill again.
	bySubject *lru.Cache
}

func newBudget() *budget {
	return &budget{
		all:       rate.NewLimiter(rate.Every(intervalForAll), burstForAll),
		bySubject: lru.New(burstForAll + int(burstForOne*intervalForOne/intervalForAll)),
	}
}

// spend reports whether an Event about a subject is allowed now, and returns the message that it should have.
func (b *budget) spend(subject, message string) (_ string, isAllowed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	known, _ := b.bySubject.Get(subject)
	own, isKnown := known.(*rate.Limiter)
	if !isKnown {
		own = rate.NewLimiter(rate.Every(intervalForOne), burstForOne)
	}
	if own.Tokens() < 1 || !b.all.Allow() {
		return "", false
	}
	own.Allow()
	b.bySubject.Add(subject, own)
	if min(own.Tokens(), b.all.Tokens()) < 1 {
		message += lastForNow
	}
	return message, true
}
