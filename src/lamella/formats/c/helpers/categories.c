/* From a category's text to its code. `table/spellings.py` and `features/supervised/keys.py` do this in Python. */


typedef struct { const char *text; int32_t code; } Level;


/* A text's bytes, which `next_byte` gives as they are written or in the text's normal form. */
typedef struct { const char *at; const char *end; int is_normal; int is_number; int has_minus; } Form;


/* How many bytes the space at the start of a text has, or 0. */
static size_t space_at(const char *text)
{
    static const char *const wide[] = {"\302\240", "\342\200\211", "\342\200\257", "\343\200\200"};
    for (size_t i = 0; i < sizeof wide / sizeof *wide && (*text & 0x80); i++)
        if (!strncmp(text, wide[i], strlen(wide[i])))
            return strlen(wide[i]);
    return *text == ' ' || (*text >= '\t' && *text <= '\r');
}


static Form as_written(const char *text)
{
    Form form = {text, text + strlen(text), 0, 0, 0};
    return form;
}


/* With small ASCII letters, single spaces and no last full stop. A number loses its needless zeros. */
static Form normal_form(const char *text)
{
    Form form = {text, text, 1, 0, 0};
    const char *stop, *digits, *mark;
    while (space_at(form.at))
        form.at += space_at(form.at);
    for (form.end = text = form.at; *text;)
        if (space_at(text))
            text += space_at(text);
        else
            form.end = ++text;
    for (stop = form.end; stop > form.at && stop[-1] == '.';)
        stop--;
    form.end = stop > form.at ? stop : form.end;
    digits = form.at + (*form.at == '-');
    stop = mark = digits + strspn(digits, "0123456789");
    if (mark + 1 < form.end && (*mark == '.' || *mark == ','))
        stop = mark + 1 + strspn(mark + 1, "0123456789");
    if (mark == digits || stop != form.end)
        return form;
    form.is_number = 1;
    form.has_minus = digits > form.at;
    for (form.at = digits; form.at + 1 < mark && *form.at == '0';)
        form.at++;
    while (form.end > mark && (form.end[-1] == '0' || form.end - 1 == mark))
        form.end--;
    return form;
}


/* It gives 0 at the end. */
static unsigned char next_byte(Form *form)
{
    unsigned char byte;
    if (form->has_minus) {
        form->has_minus = 0;
        return '-';
    }
    if (form->at >= form->end)
        return 0;
    if (form->is_normal && space_at(form->at)) {
        while (space_at(form->at))
            form->at += space_at(form->at);
        return ' ';
    }
    byte = (unsigned char)*form->at++;
    if (form->is_number && byte == ',')
        return '.';
    return form->is_normal && byte >= 'A' && byte <= 'Z' ? byte + 32 : byte;
}


static int says(Form form, const char *text)
{
    for (; *text; text++)
        if (next_byte(&form) != (unsigned char)*text)
            return 0;
    return !next_byte(&form);
}


static int32_t listed_code(Form form, const Level *levels)
{
    while (levels->text && !says(form, levels->text))
        levels++;
    return levels->text ? levels->code : -1;
}


/* NaN for a gap, and -1 for a value that is not known under any spelling. */
static double category_code(const char *text, const Level *levels)
{
    int32_t code;
    if (!text || !*text)
        return NAN;
    code = listed_code(as_written(text), levels);
    return code >= 0 ? code : listed_code(normal_form(text), levels);
}


/* NULL in the place of a word for a gap. */
static const char *unless_gap(const char *text, const Level *words)
{
    return text && listed_code(normal_form(text), words) < 0 ? text : NULL;
}


/* MurmurHash3 (Appleby, 2011) in 32 bits, with the seed 0. */
static uint32_t murmur_hash(Form form)
{
    uint32_t hash = 0, length = 0, count = 4;
    while (count == 4) {
        uint32_t block = 0, byte;
        for (count = 0; count < 4 && (byte = next_byte(&form)); count++)
            block |= byte << 8 * count;
        length += count;
        block *= 0xCC9E2D51u;
        hash ^= (block << 15 | block >> 17) * 0x1B873593u;
        if (count == 4)
            hash = (hash << 13 | hash >> 19) * 5 + 0xE6546B64u;
    }
    hash ^= length;
    hash = (hash ^ hash >> 16) * 0x85EBCA6Bu;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
    return hash ^ hash >> 16;
}


/* For a category of many values: 0 for a gap, and -1 for a value that is not known under any spelling. */
static int64_t value_key(const char *text, const uint32_t *hashes, const int32_t *keys, int32_t count)
{
    int32_t place;
    if (!text || !*text)
        return 0;
    place = place_of_hash(murmur_hash(as_written(text)), hashes, count);
    if (place < 0)
        place = place_of_hash(murmur_hash(normal_form(text)), hashes, count);
    return place < 0 ? -1 : keys[place];
}


/* The place of a day or of a whole number in the range of training, or -1. */
static int64_t range_key(double steps, double count)
{
    return steps >= 0 && steps < count ? (int64_t)floor(steps) : -1;
}


/* One code for two keys, of which the second is below `count`. */
static int64_t combined(int64_t code, int64_t key, int64_t count)
{
    return code < 0 || key < 0 ? -1 : code * count + key;
}
