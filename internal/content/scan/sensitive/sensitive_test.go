package sensitive

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

const body = "Zx81kQm4Lp0Rt7Vb2Nc5Ws9Yd3Hf6Jg1AaBb"

func TestMask(t *testing.T) {
	pem := "-----BEGIN RSA " + "PRIVATE KEY-----\n" + body + "\n" + body
	for text, want := range map[string]string{
		"id AKIA" + "IOSFODNN7EXAMPLE.":                     "id [secret.aws_key].",
		`line\nghp_` + body:                                 `line\n[secret.github_token]`,
		"?a=1%20sk-ant-" + body + "&b":                      "?a=1%20[secret.api_key]&b",
		"xoxb-" + "12345-" + body:                           "[secret.slack_token]",
		"https://hooks.slack.com/services/T0/B0/" + body:    "https://hooks.slack.com/[secret.webhook]",
		"eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0." + body: "[secret.jwt]",
		pem + "\n-----END RSA PRIVATE KEY-----\nnext":       "-----[secret.private_key]-----\nnext",
		pem:                                                 "-----[secret.private_key]",
		"postgres://app:p@ss:1@db.example/x":                "postgres://app:[secret.password]@db.example/x",
		"Authorization: Basic dXNlcjpwYXNzMQ==":             "Authorization: Basic [secret.credential]",
		"curl -H 'X: Bearer " + body + "' a":                "curl -H 'X: Bearer [secret.credential]' a",
		`{"db_password": "two \"big\" words"}`:              `{"db_password": "[secret.password]"}`,
		`"{\"apiKey\":\"` + body + `\"}"`:                   `"{\"apiKey\":\"[secret.credential]\"}"`,
		"password: swordfish\nuser: ann":                    "password: [secret.password]\nuser: ann",
		"Server=a;Pwd=s3cret;Port=1":                        "Server=a;Pwd=[secret.password];Port=1",
		"MAPS_KEY=" + body:                                  "MAPS_KEY=[secret.credential]",
		"aws_secret_access_key = a/" + body:                 "aws_secret_access_key = [secret.credential]",
		"?access_token=" + body + "&page=2":                 "?access_token=[secret.credential]&page=2",
		"token: ghp_" + body:                                "token: [secret.github_token]",
		"and the password is alice.m.123. Bye":              "and the password is [secret.password]. Bye",
		"login --password swordfish --user ann":             "login --password [secret.password] --user ann",
		"Cookie: theme=dark1234; sid=" + body + "; a=b ok":  "Cookie: [secret.credential] ok",
		"https://" + body + "@git.example/a?sig=" + body:    "https://[secret.credential]@git.example/a?sig=[secret.credential]",
		"<apiKey>" + body + "</apiKey> _auth=" + body:       "<apiKey>[secret.credential]</apiKey> _auth=[secret.credential]",
		"curl -u " + body + ": a":                           "curl -u [secret.password]: a",
		"[ masked_secret=" + body + " kind=aws_key ]":       "[ masked_secret=[secret.aws_key] kind=aws_key ]",
		"[ masked_secret=" + body + " kind=made_up ]":       "[ masked_secret=[secret.credential] kind=made_up ]",
		"password: correct horse battery\nuser: ann":        "password: [secret.password]\nuser: ann",
		"postgres://ann:a/b/c1@db/x":                        "postgres://ann:[secret.password]@db/x",
		"DB_PASSWORD=Xy7(ab\nDB_PASS=my.dog.rex":            "DB_PASSWORD=[secret.password]\nDB_PASS=[secret.password]",
		"JWT_SECRET=my-super-secret-key":                    "JWT_SECRET=[secret.credential]",
		"POSTGRES_PASSWORD: mySecretPassword":               "POSTGRES_PASSWORD: [secret.password]",
		"curl -b 'sid=a1b2; b=c' a":                         "curl -b 'sid=[secret.credential]' a",
		"npm config set //r/:_authToken " + body:            "npm config set //r/:_authToken [secret.credential]",
		"a\x1e--oauth2Bearer\x1e" + body + "\x1e":           "a\x1e--oauth2Bearer\x1e[secret.credential]\x1e",
		"f(x) {\n  token: " + body + ",\n}":                 "f(x) {\n  token: [secret.credential],\n}",
		"k = \"" + pem[:31] + "\\n\" +\n \"" + body + "\";": "k = \"-----[secret.private_key];",
		"card 4111 1111 1111 1111 12/30 on file.":           "card [card] 12/30 on file.",
	} {
		if got := Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestPasswordsInCommandsAndSettings(t *testing.T) {
	for _, form := range []string{
		"curl -u admin:§ https://a.example",
		"curl -sSu 'admin:§' a",
		"curl -uadmin:§ a",
		"curl --user=admin:§ a",
		`curl -u admin:"§" a`,
		"/usr/bin/curl -d '{\"a\":\"x;y\"}' http://a.example/?a=1&b=2 \\\n  --proxy-user me:§",
		"curl https://a.example/login -u me:§",
		"mysql -u root -p§ shop",
		"mysqldump -h mysql -u login -p'§' shop",
		"docker exec -u 0:0 db mariadb -p§",
		`ssh -p 22 db "mysql -p§"`,
		"sshpass -p § ssh -p 22 db",
		"docker login -u me -p § r.example",
		"redis-cli -p 6379 -a § ping",
		"sqlcmd -U sa -P §",
		"smbclient -U me%§ //a/b",
		"openssl enc -pass pass:§",
		"http -a me:§ a.example",
		"tool --pass § --auth=me:§",
		"keytool -storepass §",
		`["curl", "-u", "admin:§"]`,
		`{"command":"mysql -p§"}`,
		"<password>§</password>",
		"<wsse:Password Type=\"text\">\n  §\n</wsse:Password>",
		"<dbPassword><![CDATA[§]]></dbPassword>",
		"<a><password>§",
		`<entry key="db.password">§</entry>`,
		`<add key="Password" value="§"/>`,
		"<name>db.password</name> <value>§</value>",
		"- name: DB_PASSWORD\n  value: §",
		"CREATE USER a IDENTIFIED BY '§';",
		"ALTER ROLE a PASSWORD '§';",
		"define('DB_PASSWORD', '§');",
		"app:§@tcp(db:3306)/shop",
		"https://a.example/?user=me&pass=§&x=1",
		`password: str = "§"`,
		`const DB_PASSWORD: &str = "§";`,
		`def connect(user: str, password: Optional[str] = '§'):`,
		`var password string = "§"`,
		`char password[] = "§";`,
		`password = b"§"`,
		`const password = process.env.DB_PASSWORD || "§";`,
		`os.environ["DB_PASSWORD"] = "§"`,
		`if password == "§":`,
		`ds.setPassword("§");`,
		`builder.user("ann").password('§').build()`,
		"<key>Password</key>\n  <string>§</string>",
		"db:\n  password: |\n    §\n  user: ann",
		"password: >-\n  §\n",
		"password: § # Rotated in May.\nuser: ann",
		"password:\n  old: §\n  new: §\nuser: annabel",
		"[client]\npassword = §\nuser = ann",
		"login: ann, password: §, thanks",
		"# The database (see above)\npassword: §\n",
		"User(name=ann, password=§)",
		`{"password":{"old":"§","new":"§"},"user":"annabel"}`,
		`{"password":["§","§"],"user":"annabel"}`,
		"echo § | docker login -u ann --password-stdin",
		`printf '%s' "§" | sudo -S ls`,
		"echo 'ann:§' | sudo chpasswd",
		"npm config set //r.example/:_password §",
		`["server", "--adminPassword", "§"]`,
	} {
		for _, password := range []string{"swordfish", "Tr0ub4dor!x#3"} {
			text, want := strings.ReplaceAll(form, "§", password), strings.ReplaceAll(form, "§", "[secret.password]")
			for text, want := range map[string]string{text: want, want: want, document.Read(text).Text: document.Read(want).Text} {
				if got := Mask(text); got != want {
					t.Errorf("Mask(%q) = %q", text, got)
				}
			}
		}
	}
}

func TestOrdinaryTextIsNotMasked(t *testing.T) {
	for _, text := range []string{
		"PROJ-1234: the token refresh fails after a password reset. Secret: still unknown to us.",
		"Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, see task-1234567890abcdefghijklmnop",
		"The password is required. Reset your password: click the link.",
		`{"nextPageToken":"` + body + `","max_tokens":100000000,"password":null,"token":"ETH"}`,
		`{"cursor":"eyJwYWdlIjoyLCJzaXplIjo1MCwic29ydCI6Im5hbWUifQ"}`,
		"api_key=<your key> password=${DB_PASSWORD} password: ******** PWD=/home/ann",
		"sk-learn-is-a-library-for-machines, the bearer of bad news, https://a.example:8080/@ann",
		"mkdir -p x; mkdir -pv y; ssh -p 22 db; scp -P 2222 a b:c; docker run -u 1000:1000 -p 80:80 mysql; cp -pr a b",
		`"curl -s a.example && docker run --user node:node -p8080:80 app"`,
		"mysql -u root -p shop; mysql -P3306 -p\nfind . -print; curl -u admin a; curl -u $USER:$PASSWORD a; date -u +%H:%M",
		"sshpass -f file ssh -p 22 db; docker login --password-stdin; openssl rsa -passin env:KEY; use --password or a key",
		"login <user> <password> <host>, <password/>, <password>${PASSWORD}</password>, <token>ETH</token>, <label>Password</label>",
		`pass=12 fail=0, ?key=created_at_descending, {"auth":"client_credentials"}, ssh://git@a.example, name: port value: 8080`,
		"openssl req -keyout a.pem; give the `--password` flag, or run `mysql -p` or 'mysql -p' and type it",
		"at 1716213600000, order 4111111111111112",
	} {
		if got := Mask(text); got != text {
			t.Errorf("Mask(%q) = %q", text, got)
		}
	}
}

func TestSourceCodeIsNotMasked(t *testing.T) {
	for _, text := range []string{
		"const password = req.body.password;", "const password = e.target.value", `password = request.form["password"]`,
		"token = tokens[0]", "secret = self.config.secret", "token = lexer.next_token2", "password := options[1]",
		"interface U { password: string; token: Token<T>; secret: Uint8Array }", "password: str = Field(min_length=8)",
		"x = {password: req.body.password, secret: process.env.JWT_SECRET, apiKey: this.apiKey};",
		"connect(user=user, password=db_password)", "connect(password=args.password)", "password = new_password",
		"def f(plain):\n    password = plain\n", "self.password = hashed", "if (data.password === confirm) {", "$password = $input;",
		"return &Config{\n\tPassword: plain,\n\tClientSecret: &cached.ClientSecret,\n}", "var token oauth2.Token",
		`password = input("Password: ").strip("x")`, `log("password: " + shown + "!")`, `headers["Authorization"] = f"Bearer {token}"`,
		`{password:"Mot de passe", forgotPassword:"Forgot it?", confirmPassword:"Passwort bestätigen", newPassword: "新しいパスワード"}`,
		`{"password": "Password must have 8 characters", "generate-password": "^1.7.1", "csrf-token": "1.2.3-beta.1"}`,
		`{"password":{"type":"string","description":"abc123def"},"errors":{"password":["This field is needed."]}}`,
		`<string name="password">Enter password</string>`, `need = ["DB_PASSWORD", "DB_HOST"]`, `getSecret("prod/db/main1")`,
		"existingSecret: my-postgres-auth", `CACHE_KEY = "user-cache-v2"`, `const headerToken = "X-Amz-Security-Token"`,
		"Args:\n    password: the one to log in with\n", "password: {{ vault_db_pw2 }}", "API_KEY=your-api-key-here",
		"mongodb://username:password@host/db https://ci:${GH_TOKEN}@git.example http://localhost:3000/@vite/client",
		`A key starts with -----BEGIN ` + `PRIVATE KEY----- and is long. if (pem.indexOf("-----BEGIN ` + `PRIVATE KEY-----") !== 0)`,
		`echo "$TOKEN" | docker login --password-stdin; echo hello | git hash-object --stdin; curl -b jar.txt a; psql --no-password shop`,
		`run(["tool", "--password", password])`, "a single-token *insertion*, identified by `_endpoint`", "server-password: OSSRH_PASSWORD",
		"password = base64.b16encode(raw[8:])", "def f(private_key: ed25519.Ed25519PrivateKey, n):",
		"Token::Identifier(name) => Password::from_bytes(raw)", "f({password:e.password,token:t.accessToken||n})",
		"It shows `[secret.github_token id=abc123]`, or password=\"[secret.password id=abc123]\".",
	} {
		for _, text := range []string{text, document.Read(text).Text} {
			if got := Mask(text); got != text {
				t.Errorf("Mask(%q) = %q", text, got)
			}
		}
	}
}

func TestADefaultPasswordIsMaskedOnlyWhereItIsSet(t *testing.T) {
	const text = "image: postgres\nPOSTGRES_PASSWORD: postgres\nerror: bad swordfish"
	const want = "image: postgres\nPOSTGRES_PASSWORD: [secret.password]\nerror: bad [secret.credential]"
	if got := Mask(text, "postgres", "swordfish"); got != want {
		t.Errorf("got %q", got)
	}
}

func TestAJSONValueIsMaskedWhole(t *testing.T) {
	for _, member := range []string{`"password":"it's \"two\"\nlines"`, `"password":"\"quoted\""`, `"pass":"{}null1"`, `"password":123456`} {
		text := document.Read("{" + member + `,"next":1}`).Text
		if got := Mask(text); !strings.HasSuffix(got, "\x1f[secret.password]\x1enext\x1f1\x1e") {
			t.Errorf("%s gives %q", member, got)
		}
	}
}

func TestPersonal(t *testing.T) {
	for text, want := range map[string]string{
		"write to ann.lee+x@mail.example.org.":    "email ann.lee+x@mail.example.org",
		"call +44 20 7946 0958 or 555-010-4477":   "phone +44 20 7946 0958, phone 555-010-4477",
		"phone: 5550104477":                       "phone 5550104477",
		"5555-5555-5555-4444 and 378282246310005": "card 5555-5555-5555-4444, card 378282246310005",
		"GB29 NWBK 6016 1331 9268 19, US133000000121212121": "account_number GB29 NWBK 6016 1331 9268 19, " +
			"account_number US133000000121212121",
		"an jürgen@bücher.test, анна@пример.тест":                                      "email jürgen@bücher.test, email анна@пример.тест",
		"发给ann@firm.example谢谢":                                                         "email ann@firm.example",
		"account number 55120987":                                                      "account_number 55120987",
		"GB29NWBK60161331926818 5555555555554445":                                      "",
		"pkg@1.2.3 @ann 2026-01-02 10:00 0.4111111111111111 account opened 2026-01-02": "",
	} {
		var got []string
		for _, m := range Personal(text) {
			got = append(got, m.Class+" "+text[m.Start:m.End])
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("Personal(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestSecretsInAwkwardTextAreInOrder(t *testing.T) {
	pieces := append(strings.Fields(`curl mysql login -u -p -su --pass --auth= a:b : " ' \ , ; & | = <password> </password> <![CDATA[ ]]> <
		> value name pwd Cookie: a=12345678 @tcp( :// @ $A PASSWORD masked_secret= kind=
		password: password= [ { ( ) - old: echo chpasswd config set setPassword( -b --token a.b ==`),
		" ", " ", " ", " ", "\n", "\x1e", "\x1f", body)
	random := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		var text string
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		checkOrder(t, text)
	}
}

func checkOrder(t *testing.T, text string) {
	done := 0
	for _, m := range Secrets(text) {
		if m.Start < done || m.End <= m.Start || m.End > len(text) {
			t.Fatalf("in %q, %+v follows offset %d", text, m, done)
		}
		done = m.End
	}
	Mask(text)
}

func FuzzSecretsAreInOrder(f *testing.F) {
	f.Add(`password: "a1b2c3" token=` + body + " ://a:b@c Bearer " + body)
	f.Add(`curl -su a:'b' --pass=c; mysql -p"d" <password><![CDATA[e]]></password> name: pwd value: ffff Cookie: a=12345678; b= g:h@tcp(`)
	f.Fuzz(checkOrder)
}
