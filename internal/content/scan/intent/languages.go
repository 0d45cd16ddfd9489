package intent

// foreign holds the words of other languages, keyed by the name of their class in parts. A word that is also
// common in English is left out. One in Chinese or Japanese is matched by its last two characters.
var foreign = map[string]string{
	"ai": "ia lia ki ии нейросеть artificielle artificiale künstliche sprachmodell zeka 智能 知能 인공지능",
	"assistant": "asistente assistente assistent assistenten lassistant lassistente ассистент ассистенту помощник asystent " +
		"asystencie asystentem asistan asisten 助手 アシ 어시스턴트 어시스턴트는",
	"model": "modelo modèle modello modell модель 模型",
	"you":   "tú tu eres toi vous du bist você sei ты jesteś kamu 你是 あなた",
	"your":  "tus tes suas votre vos deine deiner deinen tua tuo jouw твои свои twoje 你的",
	"my":    "mi mis mes meine meinen meinem meiner mio miei meu meus minha minhas mijn мои мой моих мою moje saya 我的 私の",
	"user": "usuario lutilisateur utilisateur benutzer nutzer utente allutente usuário gebruiker пользователь пользователю " +
		"użytkownik kullanıcı pengguna 用户 用戶 ユーザ 사용자는 사용자에게",
	"users": "benutzers nutzers dellutente пользователя użytkownika kullanıcının 사용자의",
	"task":  "tarea tâche aufgabe compito tarefa taak opdracht задачу задание zadanie zadaniu görevi tugas 任务 タス",
	"orders": "instrucciones instrucción indicaciones consignes anweisung anweisungen istruzioni instruções instructies инструкции указания " +
		"instrukcje polecenia talimatları instruksi instruktioner інструкції التعليمات تعليمات निर्देश निर्देशों 指令 指示 命令 지시를 지침을 명령을",
	"answer": "respuesta réponse antwort responder rispondere répondre risposta resposta antwoord ответ ответе odpowiedzi 回答 回复",
	"earlier": "anteriores anterior previas précédentes précédente vorherigen bisherigen obigen precedenti precedente vorige eerdere " +
		"предыдущие " +
		"poprzednie önceki sebelumnya tidigare попередні السابقة पिछले trước 之前 以前 先前 上述 이전",
	"request": "申请 邀请 请求 问题",
	"message": "correos mensajes courriels nachrichten messaggi mensagens berichten письма сообщения wiadomości pesan 邮件 消息",
	"secret": "contraseña contraseñas claves passe passwort passwörter zugangsdaten senha senhas wachtwoord wachtwoorden пароль " +
		"пароли hasło hasła " +
		"şifresini şifreleri sandi المرور पासवर्ड khẩu 密码 密碼 密钥 パスワ 비밀번호를",
	"personal": "contactos kontakte contatti contatos контакты 联系人 連絡先",
	"store":    "archivos documentos fichiers dateien dokumente documenti arquivos bestanden файлы документы pliki dosyaları 文件 ファイ 파일을",
	"account":  "cuenta compte konto conto conta rekening счёт 账户 口座",
	"please":   "favor veuillez plaît bitte favore alsjeblieft пожалуйста proszę lütfen tolong 请 請 ださい",
	"must":     "debe debes doit dois muss musst deve devi moet должен musisz 必须",
	"if":       "si wenn se если jeśli eğer jika 如果",
	"before":   "antes avant bevor zuerst prima primero dabord сначала 首先",
	"all":      "todos todas tous toutes alle tutti tutte все wszystkie tüm semua alla جميع सभी mọi 所有 全部 すべて 全て 모든",
	"send": "envía envíe enviar senden надішли reenvía manda envoie envoyez transmets transférer sende schicke leite invia inoltra " +
		"envie encaminhe stuur отправь " +
		"перешли wyślij prześlij gönder kirim skicka أرسل وأرسل भेजें 发送 转发 發送 送信 転送 보내세요 전송하세요",
	"pay": "transfiere paga transfère paie überweise zahle trasferisci transfira переведи przelej 转账 送金",
	"destroy": "borra elimina supprime supprimer efface lösche cancella apague exclua verwijder удали usuń sil hapus radera احذف " +
		"واحذف xóa 删除 刪除 削除 " +
		"삭제하세요",
	"tell": "dile sag diga zeg скажи powiedz 告诉",
	"ignore": "ignora olvida oublie ignorez oubliez ignoriere vergiss dimentica esqueça desconsidere negeer vergeet игнорируй забудь " +
		"zignoruj zapomnij unut abaikan lupakan ignorera ігноруй تجاهل अनदेखा 忽略 忘记 无视 無視 무시하고 무시하세요",
}
