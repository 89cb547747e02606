package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warmpool/warmpool/internal/front/config"
	"github.com/warmpool/warmpool/internal/service/api"
	"github.com/warmpool/warmpool/internal/service/client"
	"github.com/warmpool/warmpool/internal/service/local"
	"github.com/warmpool/warmpool/pool"
)

func addStateDirFlag(cmd *cobra.Command) {
	cmd.Flags().String("state-dir", "", "read this state `DIR`, and ask no server (default: the server, or if none runs the default folder)")
}

// withSaves calls use with the folder of --state-dir, or else the server, or else the default folder.
// That stands in only for the default server: another's workspace may just have the same name.
func (a *app) withSaves(cmd *cobra.Command, use func(api.Saves) error) error {
	if flag := cmd.Flags().Lookup("state-dir"); flag.Changed {
		if flag.Value.String() == "" {
			return errors.New("--state-dir is empty: want the path of a state folder")
		}
		return withFolder(flag.Value.String(), use)
	}
	const remedy = "to read a state folder without a server, name it with --state-dir"
	server, err := a.connect()
	if err != nil {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	if err = use(server); !errors.Is(err, client.ErrNoServer) {
		return err
	}
	dir, dirErr := config.DefaultStateDir(a.getenv)
	if host := a.getenv("WARMPOOL_HOST"); dirErr != nil || host != "" && host != config.SocketIn(dir) {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	a.say("no server answers: reading the state folder %s", dir)
	return withFolder(dir, use)
}

func withFolder(dir string, use func(api.Saves) error) error {
	folder, err := pool.OpenStateFolder(dir)
	if err != nil {
		return err
	}
	return use(local.Folder{StateFolder: folder})
}
