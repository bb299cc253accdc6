package probes

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

const (
	// Linger is how long a responder says that it is closing before it stops. That is long enough for every prober to hear it.
	Linger = 3 * time.Second

	maxConnections = 256
	// requestTimeout allows for a lost packet or two.
	requestTimeout = 5 * time.Second
	acceptPause    = 50 * time.Millisecond
)

// Responder answers probes with its cluster's ID. Anyone in the other clusters can reach it, so it trusts nobody.
type Responder struct {
	member  atomic.Pointer[string]
	closing atomic.Bool
}

// Identify sets the cluster ID to answer with. Until then no probe is answered.
func (r *Responder) Identify(member string) { r.member.Store(&member) }

// SayClosing has each further reply say that the responder is about to stop.
func (r *Responder) SayClosing() { r.closing.Store(true) }

// Serve answers until the listener is closed.
// Each connection ends the one that came maxConnections before it. So idle ones neither use up memory nor keep a probe out.
func (r *Responder) Serve(listener net.Listener) {
	var recent [maxConnections]net.Conn
	for slot := 0; ; slot = (slot + 1) % maxConnections {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// An error such as running out of file descriptors may pass.
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		if recent[slot] != nil {
			_ = recent[slot].Close()
		}
		recent[slot] = conn
		go r.Answer(conn)
	}
}

// Answer replies to one probe, and closes the connection. Anything else gets no reply.
func (r *Responder) Answer(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(requestTimeout))
	var received [requestSize]byte
	_, err := io.ReadFull(conn, received[:])
	member := r.member.Load()
	if err == nil && string(received[:]) == request && member != nil {
		_, _ = io.WriteString(conn, reply{*member, r.closing.Load()}.String())
	}
}
