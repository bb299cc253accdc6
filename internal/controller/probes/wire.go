// Package probes finds out whose pods can be reached from here, on the path that traffic takes and without the hub.
//
// A member's controllers answer probes. While they do not, a few of its pods' addresses are probed in their place: nothing listens on the
// probe port there, and the refusal shows that the pod is alive. A member whose controllers have never answered is not judged by probes.
// Time counts only while the prober itself runs, so a prober that was paused drops nobody.
package probes

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
)

// A probe is one TCP connection, as a request to a service would be. The prober sends the request, and the responder one line.
// The request is padded to more than the longest line, so that a responder never sends more than it was sent.
const (
	requestSize = 80
	staying     = "up"
	leaving     = "closing"
)

var request = fmt.Sprintf("%-*s\n", requestSize-1, "clusterset probe 1")

// reply is what a responder says.
type reply struct {
	member string
	// closing is true if the replica is about to stop, which says nothing against its cluster.
	closing bool
}

func (r reply) String() string {
	if r.closing {
		return r.member + " " + leaving + "\n"
	}
	return r.member + " " + staying + "\n"
}

// Dial has the type of net.Dialer's DialContext.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// ask makes one probe, and gives up when ctx ends.
func ask(ctx context.Context, dial Dial, addr netip.AddrPort) (reply, error) {
	conn, err := dial(ctx, "tcp", addr.String())
	if err != nil {
		return reply{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, request); err != nil {
		return reply{}, err
	}
	line, err := bufio.NewReaderSize(conn, requestSize).ReadSlice('\n')
	if err != nil {
		return reply{}, err
	}
	member, word, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
	if word != staying && word != leaving {
		return reply{}, fmt.Errorf("%.20q is no reply to a probe", line)
	}
	return reply{member, word == leaving}, nil
}
