package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/service/api"
)

func (a *app) forwardCommand() *cobra.Command {
	var allUsers bool
	cmd := a.serverCommand("forward NAME [LOCAL:]PORT", "Reach a port inside a workspace", func(ctx context.Context, s api.Workspaces, args []string) error {
		local, port, err := parsePorts(args[1])
		if err != nil {
			return err
		}
		if err := a.noticed(s.KeepAlive(ctx, args[0])); err != nil {
			return err
		}
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: local})
		if err != nil {
			return err
		}
		fmt.Fprintln(a.stdout, listener.Addr())
		return a.forward(ctx, listener, func(ctx context.Context, conn net.Conn) error {
			if !allUsers {
				if err := checkPeer(conn); err != nil {
					return fmt.Errorf("refused the connection: %w (see --all-users)", err)
				}
			}
			return s.Sandbox(args[0]).Forward(ctx, port, conn, conn)
		})
	})
	cmd.Long = "Listen on 127.0.0.1, print the address, and join each connection to a port inside a workspace.\n" +
		"LOCAL defaults to PORT, and 0 picks a free one. On Linux only you and root can connect."
	cmd.Flags().BoolVar(&allUsers, "all-users", false, "let every user of this machine connect")
	return cmd
}

func parsePorts(text string) (local, port int, err error) {
	first, second, both := strings.Cut(text, ":")
	if !both {
		second = first
	}
	l, localErr := strconv.ParseUint(first, 10, 16)
	p, portErr := strconv.ParseUint(second, 10, 16)
	if localErr != nil || portErr != nil || p == 0 {
		return 0, 0, fmt.Errorf("%.40q: want PORT or LOCAL:PORT, such as 8000 or 0:8000", text)
	}
	return int(l), int(p), nil
}

func (a *app) forward(ctx context.Context, listener net.Listener, join func(context.Context, net.Conn) error) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		connections.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			if err := join(ctx, conn); err != nil && ctx.Err() == nil {
				a.say("%s: %v", conn.RemoteAddr(), err)
			}
		})
	}
}
